"""From the names in steps, roles and flags to the models that a run uses."""

import os
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from pipeline.errors import ConfigError, nearest
from pipeline.task.arguments import Setting, checked_settings, setting_name
from pipeline.task.document import Document, Place
from pipeline.task.endpoints import api_root, guess_api, header_mistake
from pipeline.task.keys import read_key
from pipeline.task.model import Model
from pipeline.task.options import Options
from pipeline.task.price import Price
from pipeline.task.spec import BaseConfig, Role, StepSpec
from pipeline.task.validate import subject, validate

_LIMITS = ("max_model_len", "max_num_seqs", "max_num_batched_tokens", "max_logprobs")
_EVERY = ""
_BATCH_SHARE = 0.5  # of the price, at OpenAI and at Anthropic


class Roles:
    """Resolves the model that each step names, by the task's roles and the flags."""

    def __init__(
        self, base: BaseConfig, specs: Iterable[StepSpec], options: Options, document: Document
    ) -> None:
        self._base, self._document, self._uses_ray = base, document, bool(options.ray)
        asking = [spec for spec in specs if spec.model_id_or_path]
        named = [str(spec.model_id_or_path) for spec in asking]
        named += [spec.cascade.model for spec in asking if spec.cascade]
        self._has_chat = any(spec.kind in (None, "chat", "agent") for spec in asking)
        self._roles: dict[str, Role] = {}
        for name, value in base.models.items():
            values = {"model_id_or_path": value} if isinstance(value, str) else value
            if role := validate(Role, values, ("base_config", "models", name), document):
                self._roles[name] = role
        names = [*base.models, *named]
        self._ids = self._by_role("--model", options.model, names)
        self._urls = self._by_role("--endpoint", options.endpoint, names)
        self._models: dict[tuple[Any, ...], Model] = {}
        self._set_at: dict[tuple[Model, str], Place] = {}

    def _by_role(self, flag: str, values: Iterable[str], names: list[str]) -> dict[str, list[str]]:
        given: dict[str, list[str]] = {}
        for value in values:
            role, equals, rest = value.partition("=")
            if not equals or "://" in role or os.path.exists(value):
                role, rest = _EVERY, value
            elif role not in names:
                hint = nearest(role, names) or f" It has: {', '.join(dict.fromkeys(names))}."
                self._document.problems.append((0, f'{flag}: the task has no role "{role}".{hint}'))
            given.setdefault(role, []).append(rest)
        return given

    def model(self, name: str, step: str, settings: Iterable[Setting], kind: str) -> Model:
        """Return the model that a step names, with the step's engine settings merged in."""
        is_role = name in self._base.models
        place: Place = ("base_config", "models", name) if is_role else (step, "model_id_or_path")
        role = self._roles.get(name) or Role(model_id_or_path=name)
        # `--model ID` then means a chat model, whose vectors would pass for good ones.
        every = None if kind != "chat" and self._has_chat else self._ids.get(_EVERY)
        model_id = (self._ids.get(name) or every or [role.model_id_or_path])[-1]
        model_id = os.path.expanduser(model_id)
        urls = self._endpoints(name, role, place)
        if not urls:
            self._check_local(model_id, place, flagged=model_id != role.model_id_or_path)
        # Two roles may compare versions of one model.
        version = [role.model_args.get(key) for key in ("revision", "quantization")]
        version.append(role.version)
        api_key = self._api_key(role, place) if urls else None
        if api_key and any(urlsplit(url).username for url in urls):
            self._document.complain(place, "give a key, or a user in the endpoint's URL, not both.")
        service: dict[str, Any] = {
            key: getattr(role, key) or (None if role.endpoint else getattr(self._base, key))
            for key in ("api", "requests_per_minute", "tokens_per_minute")
        }
        service["api"] = service["api"] or guess_api(urls)
        headers = service["headers"] = self._headers(role, place) if urls else {}
        if "authorization" in headers and (api_key or any(urlsplit(u).username for u in urls)):
            message = "give an Authorization header, or a key or a user in the URL, not both."
            self._document.complain(place, message)
        if role.batch and (why := self._batch_problem(urls, kind)):
            self._document.complain((*place, "batch"), why)
        model = self._models.setdefault(
            (model_id, urls, api_key, str(headers), str(version), kind, role.batch),
            Model(
                model_id,
                urls,
                api_key,
                size_gb=role.size_gb,
                version=role.version,
                kind=kind,
                batch=role.batch,
                poll_seconds=role.batch_poll_seconds,
                **service,
            ),
        )
        own = checked_settings(role.model_args, (*place, "model_args"), self._document)
        for where, value in (*own, *settings):
            self._merge(model, where, value)
        return model

    def _batch_problem(self, urls: tuple[str, ...], kind: str) -> str | None:
        if len(urls) != 1:
            return "batch is for a role with one endpoint, at OpenAI or Anthropic."
        if kind != "chat":
            return f"batch is for chat models, not for kind: {kind}. Remove it from this role."
        if self._uses_ray:
            return "a batch service does the work, so it takes no --ray. Remove that flag."
        return None

    def price(self, name: str) -> Price | None:
        """Return the rates that a step pays for the model that it names. All costs go by these."""
        role = self._roles.get(name) or Role(model_id_or_path=name)
        # As with its limits, the task's price is that of the task's endpoint.
        is_served = self._urls.get(name) or self._urls.get(_EVERY) or self._base.endpoint
        rates = role.price or (self._base.price if is_served and not role.endpoint else None)
        share = _BATCH_SHARE if role.batch else 1
        return Price(*(rate * share for rate in rates)) if rates else None

    def _endpoints(self, name: str, role: Role, place: Place) -> tuple[str, ...]:
        flagged = self._urls.get(name) or self._urls.get(_EVERY)
        urls = []
        for text in flagged or role.endpoint or self._base.endpoint:
            if url := api_root(text):
                urls.append(url)
                continue
            message = "an endpoint is a URL such as http://localhost:8000/v1."
            if flagged:
                self._document.problems.append((0, f"--endpoint: {message}"))
            else:
                owner = place if role.endpoint else ("base_config",)
                self._document.complain((*owner, "endpoint"), message)
        return tuple(dict.fromkeys(urls))

    def _api_key(self, role: Role, place: Place) -> str | None:
        # The task's key is for the task's endpoint, and never goes to a role's own.
        variable = role.api_key_env or (None if role.endpoint else self._base.api_key_env)
        if variable is None:
            return None
        place = (*(place if role.api_key_env else ("base_config",)), "api_key_env")
        try:
            return read_key(variable)
        except ConfigError as error:
            self._document.complain(place, str(error))
            return None

    def _headers(self, role: Role, place: Place) -> dict[str, str]:
        """As with the key, the task's headers never go to a role's own endpoint."""
        headers = {}
        shared = {} if role.endpoint else self._base.headers
        for owner, given in ((("base_config",), shared), (place, role.headers)):
            for name, value in given.items():
                if mistake := header_mistake(name, value):
                    self._document.complain((*owner, "headers"), mistake)
                headers[name.lower()] = str(value).strip()
        return headers

    def _check_local(self, model_id: str, place: Place, *, flagged: bool) -> None:
        if os.path.exists(model_id):
            return
        may_mean_role = "/" not in model_id and not flagged and place[0] != "base_config"
        if hint := may_mean_role and nearest(model_id, self._base.models):
            message = f'the task has no role "{model_id}".{hint}'
        elif not re.fullmatch(r"\w[\w.-]*(/[\w.:-]+)?", model_id) or "YOUR_PATH_TO" in model_id:
            message = f'the model "{model_id}" is neither a hub id nor a folder that exists.'
        else:
            return
        if flagged:
            self._document.problems.append((0, f"--model: {message}"))
        else:
            self._document.complain(place, message)

    def _merge(self, model: Model, place: Place, value: Any) -> None:
        name = setting_name(place)
        first = self._set_at.setdefault((model, name), place)
        old = model.args.setdefault(name, value)
        if old == value:
            return
        if name in _LIMITS and type(old) is type(value) is int:
            model.args[name] = max(old, value)
        elif name == "limit_mm_per_prompt" and all(
            type(count) is int for count in (*old.values(), *value.values())
        ):
            model.args[name] = {k: max(old.get(k, 0), value.get(k, 0)) for k in {**old, **value}}
        else:
            self._document.complain(
                place,
                f"{subject(place)} differs from its value at {self._document.locate(first)}. "
                f"Steps that use {model.id} share one server, so give them one value.",
            )
