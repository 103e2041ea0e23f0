"""A model as a MONAI Deploy application. Only `app` imports the SDK."""
