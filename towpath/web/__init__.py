"""What Towpath serves over HTTP. It acts only through the client SDK."""
