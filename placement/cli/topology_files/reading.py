"""Turning a file of any of the three formats into a request that sets the map."""

import io
import re
from collections.abc import Sequence

from placement.cli.fleet_files import nodes
from placement.cli.fleet_files.reading import FleetFile, RequestFile
from placement.cli.topology_files import entries, sheets, slurm
from placement.model.errors import Invalid

_SLURM = re.compile(
    r"^[ \t]*(\w+[ \t]*=[^#\n]*)?\b(SwitchName|BlockName|BlockSizes|Nodes)[ \t]*=", re.I | re.M
)
_YAML = re.compile(r"\A\s*\{|^(levels|domains):", re.M)
_SLURM_YAML = re.compile(r"^- *topology:", re.M)
_FLEET_FILE = re.compile(r"^(topology|trees|pools):[ \t]*(#|[\[{]|$)", re.M)


def request_of(content: bytes, levels: Sequence[str]) -> RequestFile:
    """Return the request for a file, whose content tells its format. `levels` may be empty."""
    nodes.check_size(content)
    try:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise nodes.not_text(content, error.start, error.reason) from None
    if text.count("\n") > entries.MOST_NAMES:
        raise Invalid(f"it has over {entries.MOST_NAMES:,} lines.")
    if _FLEET_FILE.search(text):
        raise Invalid("it is a fleet file, so give it to `placement apply`.")
    if _SLURM_YAML.search(text):
        raise Invalid("Slurm's topology.yaml is not read. Give a topology.conf or a CSV.")
    if _YAML.search(text):
        if levels:
            raise Invalid("it names its own levels, so leave out --levels.")
        return FleetFile(content, only_topology=True)
    read = slurm.read if _SLURM.search(text) else sheets.read
    topology, lines = entries.gathered(*read(text, levels))
    places = {f"topology.domains.{number}": line for number, line in enumerate(lines)}
    return RequestFile({"topology": topology.fields()}, places)
