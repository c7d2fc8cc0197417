"""What Towpath serves over HTTP. It needs the `ui` extra, and acts only through the client SDK."""
