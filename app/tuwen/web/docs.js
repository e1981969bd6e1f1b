// The interactive docs, which use the web page's key if there is one.
import { api, savedKey } from "./api.js";

const spec = await api("GET", "openapi.json");

// Swagger UI fills every field of a form with a made-up value, such as an `image_id` beside a file.
for (const operation of Object.values(spec.paths).flatMap(Object.values)) {
  const form = operation.requestBody?.content["multipart/form-data"];
  if (!form) continue;
  const { properties, required = [] } = spec.components.schemas[form.schema.$ref.split("/").at(-1)];
  for (const [name, field] of Object.entries(properties)) {
    if (field.type === "array") continue;
    if (field.anyOf) properties[name] = { type: "string", description: field.description, example: "" };
    else if (name !== "image") field.example = required.includes(name) ? form.example[name] : (field.default ?? "");
  }
}

const docs = SwaggerUIBundle({
  spec,
  dom_id: "#docs",
  deepLinking: true,
  validatorUrl: null,
});
if (savedKey()) docs.preauthorizeApiKey("key", savedKey());
