"""The loaded policies: their rules, and what they decide for a request.

Tenants may share a policy, whose rules may name any tenant's hosts and repositories. So the
rules, like the credentials, are for admins and auditors who are confined to none.
"""

from fastapi import APIRouter
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from gateway.core.values import Grant
from gateway.grants.policy_directory import UnknownPolicy
from gateway.policy.eval.policy import Policy
from gateway.policy.load.errors import PolicyError, quoted
from gateway.policy.tools.explanation import Explanation, explain
from gateway.policy.tools.sample_request import as_sent
from gateway.server.admin.api import rule_models
from gateway.server.admin.api.context import AdminOrAuditor, Gateway, part
from gateway.server.admin.api.rule_models import PolicyDetails
from gateway.server.admin.api.values import RequestModel
from gateway.server.admin.backend import Backend
from gateway.server.admin.problems import ApiProblem

router = APIRouter(tags=["policies"])


class PolicyDetailsList(BaseModel):
    items: list[PolicyDetails]


class Question(RequestModel):
    method: str = "GET"
    url: str
    """For a raw tunnel, tls://HOST:PORT or tcp://HOST:PORT."""
    params: dict[str, str] | None = None
    tenant: str | None = Field(None, pattern=r"^([A-Za-z0-9][A-Za-z0-9._-]{0,127})?$")
    headers: dict[str, str] | list[tuple[str, str]] | None = None
    """An object, or pairs if a name is repeated."""
    body: str | None = None


@router.get("/policy-details")
async def list_policy_details(caller: AdminOrAuditor, gateway: Gateway) -> PolicyDetailsList:
    """The policies in force, each with its rules as they are written and then the guardrails'."""
    # Off the loop, since writing out thousands of rules would hold up the sandboxes.
    if gateway.sole is not None:
        items = [await run_in_threadpool(rule_models.of_policy, gateway.sole.policy)]
    else:
        policy_directory = part(gateway.policy_directory)
        templates = [policy_directory.template(name) for name in policy_directory.names()]
        items = await run_in_threadpool(
            rule_models.of_templates, templates, policy_directory.guardrails
        )
    return PolicyDetailsList(items=items)


@router.post("/policies/{name:path}/explain")
async def explain_request(
    name: str, question: Question, caller: AdminOrAuditor, gateway: Gateway
) -> Explanation:
    """What the policy and the guardrails decide for a request. Nothing is sent or recorded."""
    policy, tenant = _bound(gateway, name, question)
    given = question.headers or {}
    pairs = given.items() if isinstance(given, dict) else given
    try:
        headers = tuple((key.encode(), value.strip(" \t").encode()) for key, value in pairs)
        body = (question.body or "").encode()
        raw = as_sent(question.method.strip(), question.url.strip(), headers, body)
    except ValueError as error:
        raise ApiProblem(422, "invalid_value", str(error)) from None
    return explain(policy, raw, body, Grant("explain", tenant, policy.params))


def _bound(gateway: Backend, name: str, question: Question) -> tuple[Policy, str]:
    params = question.params or {}
    if gateway.sole is None:
        policy_directory = part(gateway.policy_directory)
        try:
            tenant = question.tenant or (policy_directory.template(name).tenants or ["default"])[0]
            return policy_directory.bind(name, params, tenant), tenant
        except UnknownPolicy as error:
            raise ApiProblem(404, "unknown_policy", str(error)) from None
        except PolicyError as error:
            told = "; ".join(problem.message for problem in error.problems[:5])
            detail = told.replace("give --param ", "give ").replace(" (--tenant)", "")
            raise ApiProblem(422, "invalid_value", detail) from None
    policy, tenant = gateway.sole.policy, gateway.sole.grant.tenant
    if name != policy.name:
        detail = f"there is no policy {quoted(name)}: this gateway serves {quoted(policy.name)}."
        raise ApiProblem(404, "unknown_policy", detail)
    if not params.items() <= policy.params.items() or (question.tenant or tenant) != tenant:
        detail = (
            "this gateway serves one sandbox, whose tenant and parameters are fixed. Leave them "
            "out, or try others with `gateway policy explain`."
        )
        raise ApiProblem(422, "invalid_value", detail)
    return policy, tenant
