"""Every microversion, named once. The rest of the API layer uses the names."""

import functools
from dataclasses import dataclass

import microversion_parse
from werkzeug.exceptions import BadRequest, NotAcceptable

HEADER = "OpenStack-API-Version"
SERVICE_TYPE = "placement"
HISTORY: list["Microversion"] = []


@dataclass(frozen=True, order=True, slots=True)
class Microversion:
    """A version of the API. `version >= TRAITS` asks whether a request has that feature."""

    position: int  # in HISTORY
    number: str
    summary: str


def _microversion(number: str, summary: str) -> Microversion:
    HISTORY.append(Microversion(len(HISTORY), number, summary))
    return HISTORY[-1]


FIRST = _microversion("1.0", "Providers, inventories, allocations and each provider's usage.")
AGGREGATES = _microversion("1.1", "A provider can be put in aggregates.")
CUSTOM_CLASSES = _microversion("1.2", "Resource classes can be listed, and custom ones managed.")
PROVIDERS_BY_AGGREGATE = _microversion("1.3", "Providers can be listed by `member_of`.")
PROVIDERS_BY_RESOURCES = _microversion("1.4", "Providers can be listed by `resources`.")
DELETE_INVENTORIES = _microversion("1.5", "All of a provider's inventories can be deleted at once.")
TRAITS = _microversion("1.6", "Traits, and each provider's set of them.")
ENSURE_CLASS = _microversion("1.7", "PUT on a resource class creates it, and no longer renames it.")
OWNERS = _microversion("1.8", "A claim names its project and its user.")
PROJECT_USAGES = _microversion("1.9", "Usage can be summed for a project or a user.")
CANDIDATES = _microversion("1.10", "Allocation candidates.")
ALLOCATIONS_LINK = _microversion("1.11", "A provider links to its allocations.")
KEYED_ALLOCATIONS = _microversion(
    "1.12", "Allocations are keyed by provider, and show their owners."
)
BATCH_CLAIMS = _microversion("1.13", "One POST writes the allocations of several consumers.")
NESTING = _microversion(
    "1.14", "A provider has a parent and a root, and can be listed by `in_tree`."
)
CACHE_HEADERS = _microversion("1.15", "Answers carry Last-Modified and Cache-Control.")
CANDIDATE_LIMIT = _microversion("1.16", "Candidates take a `limit`.")
CANDIDATE_TRAITS = _microversion("1.17", "Candidates take `required`, and summaries show traits.")
PROVIDERS_BY_TRAIT = _microversion("1.18", "Providers can be listed by `required`.")
AGGREGATE_GENERATIONS = _microversion("1.19", "Aggregates are read and written with a generation.")
CREATE_RETURNS_PROVIDER = _microversion(
    "1.20", "Creating a provider answers 200 with the provider."
)
CANDIDATE_AGGREGATES = _microversion("1.21", "Candidates take `member_of`.")
FORBIDDEN_TRAITS = _microversion("1.22", "`required` can forbid a trait with `!`.")
ERROR_CODES = _microversion("1.23", "Errors have a `code`.")
REPEATED_MEMBER_OF = _microversion("1.24", "`member_of` can be repeated, and each must hold.")
NUMBERED_GROUPS = _microversion("1.25", "Candidates take numbered groups and `group_policy`.")
FULLY_RESERVED = _microversion("1.26", "An inventory may have no capacity.")
WHOLE_SUMMARIES = _microversion("1.27", "Summaries show every class, not only those asked for.")
CONSUMER_GENERATIONS = _microversion("1.28", "Consumers have generations, and PUT can empty one.")
NESTED_CANDIDATES = _microversion(
    "1.29", "A candidate can span a tree, and summaries show it whole."
)
RESHAPER = _microversion("1.30", "The reshaper moves inventory and allocations in one step.")
CANDIDATES_IN_TREE = _microversion("1.31", "Candidates take `in_tree`.")
FORBIDDEN_AGGREGATES = _microversion("1.32", "`member_of` can forbid aggregates with `!`.")
NAMED_GROUPS = _microversion("1.33", "A group's suffix can be a name.")
MAPPINGS = _microversion("1.34", "A candidate maps each group to its providers.")
ROOT_REQUIRED = _microversion("1.35", "Candidates take `root_required`.")
SAME_SUBTREE = _microversion(
    "1.36", "Candidates take `same_subtree`, and groups without resources."
)
REPARENTING = _microversion("1.37", "A child can move to another parent, or become a root.")
CONSUMER_TYPES = _microversion("1.38", "Every consumer has a type, and usage is grouped by it.")
ANY_TRAITS = _microversion("1.39", "`required` takes `in:`, and can be repeated.")
LATEST = HISTORY[-1]


class Unsupported(NotAcceptable):
    """The microversion does not exist. Clients read the supported range from this error."""


@functools.lru_cache(maxsize=128)
def negotiate(header: str) -> Microversion:
    """Return the microversion that an OpenStack-API-Version header asks for; 1.0 if none."""
    numbers = [each.number for each in HISTORY]
    try:
        version = microversion_parse.extract_version({HEADER: header}, SERVICE_TYPE, numbers)
    except TypeError:
        raise BadRequest(f"{HEADER} must look like '{SERVICE_TYPE} {LATEST.number}'.") from None
    except ValueError:
        raise Unsupported(
            f"{HEADER} asks for a version outside {FIRST.number} to {LATEST.number}."
        ) from None
    return HISTORY[numbers.index(str(version))]
