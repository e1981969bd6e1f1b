"""Work that outlasts a request: retraining, switching models and bulk import."""
