"""The coding agents that `gateway run` knows. What each may send is in its preset."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Agent:
    command: str
    preset: str
    providers: tuple[Mapping[str, str], ...]
    """For each provider, the variables that may hold its key, with the preset's credential for
    each. The first that is set is used."""

    @property
    def keys(self) -> list[str]:
        return [variable for provider in self.providers for variable in provider]


AGENTS = (
    Agent(
        "claude",
        "claude-code",
        ({"ANTHROPIC_API_KEY": "claude-code", "CLAUDE_CODE_OAUTH_TOKEN": "claude-code-oauth"},),
    ),
    Agent("codex", "codex", ({"CODEX_API_KEY": "codex", "OPENAI_API_KEY": "codex-openai"},)),
    Agent("gemini", "gemini-cli", ({"GEMINI_API_KEY": "gemini-cli"},)),
    Agent(
        "opencode",
        "opencode",
        (
            {"ANTHROPIC_API_KEY": "opencode-anthropic"},
            {"OPENAI_API_KEY": "opencode-openai"},
            {
                "GOOGLE_GENERATIVE_AI_API_KEY": "opencode-google",
                "GEMINI_API_KEY": "opencode-gemini",
            },
        ),
    ),
)
