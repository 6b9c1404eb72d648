"""What the admin's pages and the REST API of every app are built from."""
