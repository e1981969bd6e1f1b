// The interactive docs, which use the web page's key if there is one.
import { savedKey } from "./api.js";

const docs = SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#docs",
  deepLinking: true,
  validatorUrl: null,
  onComplete: () => savedKey() && docs.preauthorizeApiKey("key", savedKey()),
});
