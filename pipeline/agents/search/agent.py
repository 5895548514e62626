"""`agent: search`, and the search-and-answer logic that it shares with the query server."""

from functools import partial
from typing import Any, Literal

from pydantic import StrictBool

from pipeline.agent_api.context import AgentContext
from pipeline.agent_api.tools import Tool
from pipeline.agents.search import prompts
from pipeline.agents.search.backends import Name, Seconds, check_backend, key_for, search_tool
from pipeline.agents.search.citations import citation_problem
from pipeline.agents.search.index import DEFAULT_INDEX
from pipeline.agents.search.result import Result
from pipeline.task.agent import Count

Mode = Literal["decide", "complete", "summarize"]
NOTHING_FOUND = "The search found nothing."


async def search(
    task: str,
    context: AgentContext,
    *,
    mode: Mode = "summarize",
    backend: Name = "local",
    index: str = DEFAULT_INDEX,
    backend_url: str | None = None,
    api_key_env: str | None = None,
    timeout: Seconds = 30,
    max_search_results: Count = 5,
    size_limit_per_result: Count = 400,
    ctx_size: Count = 4096,
    always_search: StrictBool = False,
) -> str:
    """Decide whether the prompt needs a search, search, and answer with citations.

    The row gets `decision`, `query` and `results`. docs/search.md describes the arguments.
    """
    tool = None
    if mode != "decide":
        tool = search_tool(backend, index, backend_url, key_for(backend, api_key_env), timeout)
    answer = await search_and_answer(
        task,
        context,
        mode=mode,
        tool=tool,
        count=max_search_results,
        size=size_limit_per_result,
        ctx_size=ctx_size,
        always_search=always_search,
    )
    if mode == "summarize" and not context.row.user_data["decision"]:
        return str(await context.chat(task))
    return answer


search.check = partial(check_backend, search)  # type: ignore[attr-defined]


async def search_and_answer(
    question: str,
    context: AgentContext,
    *,
    mode: Mode,
    tool: Tool | None,
    count: int,
    size: int,
    ctx_size: int,
    always_search: bool,
) -> str:
    """Run the stages up to `mode`, and return the query, the results or the cited answer.

    The row gets `decision`, `query` and `results`.
    """
    reply_tokens = min(context.request_args["max_tokens"], max(1, ctx_size // 3))
    budget = ctx_size - reply_tokens
    query: str | None = question
    if not always_search:
        messages = prompts.decision_messages(question, budget)
        decision = await context.chat(messages, schema=prompts.DECISION, max_tokens=reply_tokens)
        query = (decision["query"].strip() or question) if decision["search"] else None
    data = context.row.user_data
    data |= {"decision": query is not None, "query": query, "results": []}
    if query is None or tool is None:
        return query or ""

    results: list[Result] = await context.call(tool, query=query, count=count, size=size)
    data["results"] = results
    if mode == "complete":
        line = "[{}] {site_name} ({url})\n{text_content}"
        return "\n\n".join(line.format(number, **hit) for number, hit in enumerate(results, 1))
    if not results:
        return NOTHING_FOUND
    messages, shown = prompts.summary_messages(question, results, budget)

    def check(summary: dict[str, Any]) -> str | None:
        return citation_problem(summary["answer"], results[:shown], summary["sources"])

    summary = await context.chat(
        messages,
        schema=prompts.summary_schema(shown),
        check=check,
        check_schema=prompts.ANY_SUMMARY,
        max_tokens=reply_tokens,
    )
    answer = summary["answer"].strip()
    cited = (f"[{number}]" for number in sorted(set(map(int, summary["sources"]))))
    return f"{answer} {''.join(mark for mark in cited if mark not in answer)}".rstrip()
