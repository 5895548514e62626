"""Post a body to one server, with the HTTP library that suits the way there."""
