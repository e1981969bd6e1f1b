"""Requests that tests of retraining share."""

QUICK = {"epochs": 30}


def retrain(client, hyperparameters=QUICK, **body):
    return client.post("/v1/admin/retrain", json={"hyperparameters": hyperparameters} | body)


def activate(client, model):
    return client.post(f"/v1/admin/models/{model}/activate")


def search(client, text, **options):
    return client.get("/v1/search/images", params={"q": text} | options).json()
