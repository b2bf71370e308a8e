"""Validate the options that a reader error advises by reading the table with them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from rnncast.data.errors import InputError
from rnncast.data.messages import Message, Option, join_messages
from rnncast.io.read_config import ReadConfig, ReadOptions

MAX_TRIALS = 12  # upper bound on trial reads per error
MAX_FOLLOW_UPS = 2  # upper bound on consecutive errors whose advice is merged into one
CUMULATIVE_OPTIONS = ("missing", "time_format")  # advised values extend the specified ones

Advice = tuple[Option, ...]  # options that must be specified together
Sentence = list[str | Option | list[Option]]  # a list is one `Advice`


@dataclass(frozen=True)
class TrialResult:
    options: Advice  # including those that follow-up errors required
    summary: str | None  # None if the options lead to an error that no option resolves
    is_complete: bool = False  # whether the table was read


@dataclass
class AdviceValidator:
    config: ReadConfig
    summarize_table: Callable[[ReadConfig], str]  # reads the table, or raises InputError
    describe_layout: Callable[[], str]
    trial_count: int = 0

    def annotate_message(self, message: str) -> str:
        """Return `message` with each advice completed and summarized, or removed if it fails."""
        parts: list[str | Option] = []
        results: list[TrialResult] = []
        for index, sentence in enumerate(_split_sentences(message, self.config)):
            annotated: list[str | Option] = []
            first_result = len(results)
            for part in sentence:
                if not isinstance(part, list):
                    annotated.append(part)
                    continue
                results.append(result := self._run_trial(tuple(part)))
                summary = "does not read this table" if result.summary is None else result.summary
                annotated.append(join_messages(" ", result.options))
                annotated += [" (", summary, ")"] if summary else []
            failures = [result.summary is None for result in results[first_result:]]
            has_open_option = any(isinstance(part, Option) for part in sentence)
            if not (index and failures and all(failures)) or has_open_option:
                parts += annotated
        if results and all(result.summary is None for result in results):
            parts += [self.describe_layout()]
        return (
            Message(*parts[:-1], parts[-1].rstrip()) if type(parts[-1]) is str else Message(*parts)
        )

    def _run_trial(self, advice: Advice, depth: int = 0) -> TrialResult:
        """Read the table with `advice`, following the advice of up to `MAX_FOLLOW_UPS` errors."""
        if self.trial_count >= MAX_TRIALS:
            return TrialResult(advice, "")
        self.trial_count += 1
        config = self.config
        try:
            config = _apply_advice(config, advice)
            return TrialResult(advice, f"gives {self.summarize_table(config)}", True)
        except InputError as error:
            message = error.message
        parts = [part for sentence in _split_sentences(message, config) for part in sentence]
        follow_ups = [tuple(part) for part in parts if isinstance(part, list)]
        names = [part.name for part in parts if isinstance(part, Option) and part.value is None]
        is_count_advised = any(
            option.value == "count" for follow_up in follow_ups for option in follow_up
        )
        if is_count_advised and config.duplicates not in (None, "sum"):  # only a total is a count
            return TrialResult(advice, None)
        if not follow_ups and not names:  # a second fault, in the cells: report both at once
            return TrialResult(advice, f"then fails: {message.rstrip('.')}")
        if depth < MAX_FOLLOW_UPS:
            trials = [
                self._run_trial(_merge_advice(advice, follow_up), depth + 1)
                for follow_up in follow_ups
            ]
            viable = [trial for trial in trials if trial.summary is not None]
            if len(viable) == 1 and viable[0].is_complete:  # a choice between several is the user's
                return viable[0]
            follow_ups = [
                follow_up for follow_up, trial in zip(follow_ups, trials) if trial in viable
            ]
        names = [option.name for follow_up in follow_ups for option in follow_up] or names
        if not names:
            return TrialResult(advice, None)
        options = join_messages(", ", map(Option, dict.fromkeys(names)))
        return TrialResult(advice, Message("then asks for ", options))


def _split_sentences(message: str, config: ReadConfig) -> list[Sentence]:
    """Split `message`, grouping adjacent options that would change `config` into lists."""
    sentences: list[Sentence] = [[]]
    for part in Message(message).parts:
        current = sentences[-1]
        if isinstance(part, str):
            first, *others = re.split(r"(?<=\. )(?=[A-Z])|(?<=\. )$", part)
            current += [first] if first else []
            sentences += [[text] if text else [] for text in others]
            if part == " " and current[-2:-1] == ["."]:
                sentences.append([])
        elif part.value is None or part.name not in ReadOptions.__annotations__:
            current.append(part)
        elif len(current) > 1 and current[-1] == " " and isinstance(current[-2], list):
            current[-2].append(part)
            current.pop()
        else:
            current.append([part])

    def unwrap_if_applied(part: str | Option | list[Option]) -> str | Option | list[Option]:
        is_applied = isinstance(part, list) and _apply_advice(config, tuple(part)) == config
        return join_messages(" ", part) if is_applied else part  # type: ignore[arg-type]

    return [[*map(unwrap_if_applied, sentence)] for sentence in sentences if sentence]


def _merge_advice(first: Advice, second: Advice) -> Advice:
    overridden = {option.name for option in second} - {*CUMULATIVE_OPTIONS}
    return (*(option for option in first if option.name not in overridden), *second)


def _apply_advice(config: ReadConfig, advice: Advice) -> ReadConfig:
    changes: dict[str, Any] = {}
    for name, value, _ in advice:
        current = getattr(config, name)
        if isinstance(current, tuple):
            changes[name] = (
                *changes.get(name, current if name in CUMULATIVE_OPTIONS else ()),
                value,
            )
        else:
            changes[name] = int(str(value)) if name == "header" else value
    return replace(config, **changes)
