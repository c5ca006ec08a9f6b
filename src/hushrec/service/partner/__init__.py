"""A partnership's folder, server and client."""
