"""A user's Python function as a tool of the loop."""

import json

from pydantic import ValidationError

from pipeline.agent_api.loop import Call, ToolError, ToolResult, ToolSpec
from pipeline.errors import Drop, RunError, explain
from pipeline.records.chat.tools import as_text


class FunctionTool(ToolSpec):
    """Its arguments are checked by its annotations, and the model is told of any exception."""

    async def result(self, call: Call) -> ToolResult:
        """Run the function. These texts are in later requests, so they must not change."""
        try:
            if call.unreadable is not None:
                json.loads(call.unreadable)
                raise ToolError("the arguments must be a JSON object")
            return ToolResult(as_text(await self.run(**call.arguments)))
        except (Drop, RunError, ToolError):
            raise
        except ValidationError as error:
            mistakes = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ToolError("; ".join(mistakes)) from None
        except Exception as error:
            # Without its line, which would change the request whenever the file is edited.
            raise ToolError(explain(error.with_traceback(None))) from None
