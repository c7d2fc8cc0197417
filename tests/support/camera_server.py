"""A real MCP server that gives an image, and whose schemas the providers would refuse."""

import io
import os

from mcp.server import MCPServer
from mcp.server.mcpserver import Image
from PIL import Image as Picture

SCHEMAS = {
    "photo": {
        "type": "object",
        "anyOf": [
            {"properties": {name: {"type": "string"}}, "required": [name]} for name in ("colour", "like")
        ],
    },
    "odd": {"type": "object", "properties": {"filter[name]": {"type": "string"}}},
}


class Camera(MCPServer):
    async def list_tools(self):
        return [
            one.model_copy(update={"input_schema": SCHEMAS[one.name]}) for one in await super().list_tools()
        ]


def photo(colour: str = "red", like: str = "") -> Image:
    """Take a photo."""
    Picture.new("RGB", (int(os.environ["WIDTH"]), 1500), colour).save(file := io.BytesIO(), "PNG")
    return Image(data=file.getvalue(), format="png")


server = Camera("camera")
server.add_tool(photo)
server.add_tool(lambda: "odd", name="odd")
server.run()
