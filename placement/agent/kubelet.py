"""Reading which CPUs the kubelet has given to pods, from its CPU manager's checkpoint."""

from pathlib import Path

import orjson

from placement.model.errors import Invalid
from placement.model.fleet.cpus import parse_cpu_list
from placement.model.names import canonical_uuid


def pod_cpus(kubelet_dir: Path) -> dict[str, dict[str, str]]:
    """Return cpu lists by pod uid and container, or raise Invalid with the file's fault."""
    path = kubelet_dir / "cpu_manager_state"
    try:
        state = orjson.loads(path.read_bytes())
        if state["policyName"] != "static":
            return {}
        entries: dict[str, dict[str, str]] = state.get("entries") or {}
        for lists in entries.values():
            for text in lists.values():
                parse_cpu_list(text)
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.") from None
    except orjson.JSONDecodeError as error:
        raise Invalid(f"{path} is half written, or is not JSON: {error}.") from None
    except Invalid as error:
        raise Invalid(f"{path} is malformed: {error}") from None
    except (AttributeError, KeyError, TypeError):
        raise Invalid(f"{path} is not in the form of the kubelet's checkpoint.") from None
    # A static pod may have any uid, and then has no claim by that name.
    return {uid: lists for uid, lists in entries.items() if canonical_uuid(uid)}
