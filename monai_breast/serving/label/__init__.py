"""Box annotation through MONAI Label. Only `main`, `datastore` and `server` import it."""
