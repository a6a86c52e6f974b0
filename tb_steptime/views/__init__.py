"""What the routes and the reports answer."""
