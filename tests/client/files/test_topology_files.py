"""Reading a map from topology.conf, a CSV, JSON or YAML."""

import pytest

from placement.cli.topology_files import reading
from placement.model.descriptions import hostlists
from placement.model.errors import Invalid


def read(text, levels=""):
    """The map on one line, as `block,rack: b1/r1=n[1-2] b1/r2=n3`."""
    content = text if isinstance(text, bytes) else text.encode()
    found = reading.request_of(content, levels.split()).body["topology"]
    domains = (f"{'/'.join(each['path'])}={each['hosts']}" for each in found["domains"])
    return f"{','.join(found['levels'])}: {' '.join(domains)}"


LEAVES = "SwitchName=r1 Nodes=n[1-2]\nSwitchName=r2 Nodes=n3\nSwitchName=r3 Nodes=n4\n"
SPINES = LEAVES + "SwitchName=b1 Switches=r[1-2]\nSwitchName=b2 Switches=r3\n"
TREE = SPINES + "SwitchName=top Switches=b[1-2]\n"
RACKS = "b1/r1=n[1-2] b1/r2=n3 b2/r3=n4"
BLOCKS = "".join(f"BlockName=b{n} Nodes=n{n}\n" for n in range(1, 6))
SHEET = "host,block,rack\nn1,b1,r1\nn2,b1,r1\nn3,b1,r2\nn4,b2,r3\n"

READ = {
    "the one switch at the top is left out": (TREE, "", f"spine,leaf: {RACKS}"),
    "there need be none": (SPINES, "", f"spine,leaf: {RACKS}"),
    "levels are named": (TREE, "block rack", f"block,rack: {RACKS}"),
    "a name for the top keeps it": (
        TREE, "hall block rack", "hall,block,rack: top/b1/r1=n[1-2] top/b1/r2=n3 top/b2/r3=n4"),
    "the only switch stays": ("SwitchName=s Nodes=n[1-4]", "", "leaf: s=n[1-4]"),
    "a conf as it is typed": (
        '\ufeff# racks\r\n  switches = r[1-2] SWITCHNAME=b1\tlinkspeed=9 # Nodes=x \\\r\n\r\n'
        'SwitchName=r1 \\ # two\r\n Nodes=n1,\\\r\n  n2\r\nSwitchName="r2" Nodes="n3"\r\n'
        "SwitchName=b2 Switches=r3\r\nSwitchName=r3 Nodes=n4 \\", "", f"spine,leaf: {RACKS}"),
    "a leaf right under the top is padded": (
        LEAVES + "SwitchName=b1 Switches=r[1-2]\nSwitchName=top Switches=b1,r3", "",
        "spine,leaf: b1/r1=n[1-2] b1/r2=n3 r3/r3=n4"),
    "the planes of a fat tree merge": (
        SPINES + "SwitchName=b1x Switches=r2,r1\nSwitchName=b2x Switches=r3\n"
        "SwitchName=c1 Switches=b1,b2\nSwitchName=c2 Switches=b1x,b2x", "", f"spine,leaf: {RACKS}"),
    "blocks without sizes": (BLOCKS, "", "block: b1=n1 b2=n2 b3=n3 b4=n4 b5=n5"),
    "larger sizes are runs of blocks": (
        "blocksizes=30,60,120\n" + BLOCKS, "",
        "block120,block60,block: b1..b4/b1..b2/b1=n1 b1..b4/b1..b2/b2=n2 b1..b4/b3..b4/b3=n3 "
        "b1..b4/b3..b4/b4=n4 b5/b5/b5=n5"),
    "an empty block keeps its place": (
        BLOCKS.replace(" Nodes=n2", "") + "BlockSizes=1,2", "",
        "block2,block: b1..b2/b1=n1 b3..b4/b3=n3 b3..b4/b4=n4 b5/b5=n5"),
    "a size that covers all need not be named": (
        BLOCKS + "BlockSizes=1,8", "rack", "rack: b1=n1 b2=n2 b3=n3 b4=n4 b5=n5"),
    "a sheet": (SHEET, "", f"block,rack: {RACKS}"),
    "a sheet as it is saved": (
        '\ufeffHosts, by rack;;;;\r\n;;;;\r\n; Block ;Host Name;;RACK\r\n;b1;"n1, n2";;r1\r\n\r\n'
        ";b2;n4;;r3\r\n;b1; n3\xa0;;r2\r\n; Block ;Host Name;;RACK\r\n;b1;n1;;r1\r\n", "",
        f"block,rack: {RACKS}"),
    "a title that looks like a header": ("Hosts, by rack\n" + SHEET, "", f"block,rack: {RACKS}"),
    "tabs and bare returns": (
        SHEET.replace(",", "\t").replace("\n", "\r"), "", f"block,rack: {RACKS}"),
    "each block has its own r1": (
        "node,block,rack\nn1,b1,r1\nn2,b2,r1", "", "block,rack: b1/r1=n1 b2/r1=n2"),
    "known headings in any order, beside facts": (
        "Rack,Serial,host,Notes,Block\nr1,1,n1,,b1\nr2,2,n2,old,b1\nr1,3,n3,,b2", "",
        "block,rack: b1/r1=n1 b1/r2=n2 b2/r1=n3"),
    "a first host that is a server": (
        "Name,Role,Rack\nn1,Server,rack1\nn2,node,rack1", "", "rack: rack1=n[1-2]"),
    "a name beside an id": ("Host ID,Node name,Rack\n1,n1,r1", "rack", "rack: r1=n1"),
    "a note like Slurm's": ("host,rack,notes\nn1,r1,nodes=2", "", "rack: r1=n1"),
    "unknown headings in order": (SHEET.replace("block,rack", "x,y"), "", f"x,y: {RACKS}"),
    "levels pick and order columns": (
        "Rack ID,notes,name,Block\nr1,,n1,b1\nr2,old,n2,b1", "block rack-id",
        "block,rack_id: b1/r1=n1 b1/r2=n2"),
    "JSON": (
        '{"levels": ["rack"], "domains": [{"path": ["r1"], "hosts": "n1"}]}', "", "rack: r1=n1"),
    "YAML": ("levels: [rack]\ndomains:\n- {path: [010], hosts: [a, b]}", "", "rack: 010=a,b"),
}  # fmt: skip


@pytest.mark.parametrize(("text", "levels", "expected"), READ.values(), ids=list(READ))
def test_what_is_read(text, levels, expected):
    assert read(text, levels) == expected


REFUSED = [
    (SPINES + "SwitchName=b3 Switches=r[2-3]", "line 6: r2 is under b3 here, and under b1 on"),
    (LEAVES + "SwitchName=r4 Nodes=n[4-5]", "line 4: n4 is in r4 here, and in r3 on line 3"),
    (LEAVES + "SwitchName=a Switches=b\nSwitchName=b Switches=a", "line 4: the switches form a cy"),
    (LEAVES + "SwitchName=a Switches=R1", "line 4: no line defines the switch R1. Did you"),
    (LEAVES + "SwitchName=r2 Nodes=n9", "line 4: r2 is defined twice, first on line 2"),
    (LEAVES + "BlockName=b Nodes=n9", "line 4: a file has either switches or blocks"),
    (LEAVES + "SwitchName=a \\\n Node=n9", "line 4: there is no key Node. Did you mean Nodes?"),
    (LEAVES + "SwitchName=a Nodes=n9 Switches=r1", "line 4: a needs either Nodes or Switches"),
    (LEAVES + "SwitchName=a Nodes=n8 nodes=n9", "line 4: Nodes is given twice"),
    (LEAVES + "SwitchName=a Nodes=", "line 4: Nodes has no value"),
    (LEAVES + "SwitchName=a b Nodes=n9", "line 4: SwitchName takes one word"),
    (LEAVES + "Nodes=n9", "line 4: it has no SwitchName or BlockName"),
    (LEAVES + "Include more.conf", "line 4: Include is not followed"),
    (LEAVES + "r4 n5", "line 4: 'r4 n5' is not of the form Key=value"),
    ("---\n- topology: one\n  tree: {}", "Slurm's topology.yaml is not read"),
    (SHEET + "n5,b2,#N/A", "line 6: its rack is #N/A"),
    (SHEET + "n5,-,r9", "line 6: its block is -"),
    ("Host,Rack,Core count\nn1,r1,64\nn2,r1,128", "core_count does not look like a level"),
    ("host,rack,Rack Unit\nn1,r1,1\nn2,r2,1", "rack_unit does not look like a level"),
    ("host,environment,rack\nn1,a,r1\nn2,b,r1", "environment does not look like a level"),
    ("Row,Host,Rack\n1,n1,r1\n2,n2,r1\n3,n3,r2", "row does not look like a level"),
    (LEAVES + "SwitchName=a Nodes=n[9-", "line 4: 'n[9-' is not a host list"),
    (LEAVES + "SwitchName=a Nodes=n[1-9999999999]", "line 4: it has over 1,000,000 names"),
    (
        "SwitchName=s0 Nodes=n\n"
        + "".join(f"SwitchName=s{n + 1} Switches=s{n}\n" for n in range(9)),
        "line 10: s9 has over 8 levels",
    ),
    (BLOCKS + "BlockSizes=18,40", "line 6: BlockSizes takes rising numbers"),
    (BLOCKS + "BlockSizes=0", "line 6: BlockSizes takes rising numbers"),
    (BLOCKS + "BlockSizes=1\nBlockSizes=2", "line 7: BlockSizes is given twice"),
    (BLOCKS + "BlockName=c Switches=b1", "line 6: Switches cannot go with BlockName"),
    ("BlockSizes=4", "line 1: no line has a BlockName with Nodes"),
    (SHEET + "n5,b2,", "line 6: its rack is empty"),
    (SHEET + ",b2,r3", "line 6: its host is empty"),
    (SHEET + "n1,b2,r1", "line 6: n1 is in b2/r1 here, and in b1/r1 on line 2"),
    (SHEET + "n5,b2,R3", "line 6: R3 is written r3 on line 5"),
    (SHEET + "n5,n6,b2,r3", "line 6: it has more cells than the header"),
    (SHEET + 'n5,b2,"r3\nn6,b2,r3', "line 6: a quote is opened and never closed"),
    ("host,rack\n" + "n[1-600000],r1\n" * 9, "line 3: the file names over 1,000,000 hosts"),
    (SHEET * 200_001, "it has over 1,000,000 lines"),
    ("topology:\n  levels: [rack]", "it is a fleet file"),
    ("host,rack,block\nn1,r1,b1\nn2,r1,b2", "line 1: it is unclear whether block or rack is the"),
    ("host,y,x\nn1,r1,b1\nn2,r1,b1\nn3,r2,b1", "line 1: it is unclear whether y or x is the"),
    ("host,Notes\nn1,old", "notes does not look like a level. Pick the levels with --levels."),
    ("host,rack,GPU pod\nn1,r1,p1", "gpu_pod does not look like a level"),
    ("host,rack,code\nn1,r1,a\nn2,r1,b\nn3,r1,c", "as in --levels rack."),
    (",host,rack\n0,n1,r1", "line 1: a column has values but no heading"),
    ("host,rack,Rack\nn1,r1,r2", "line 1: more than one column is called rack"),
    ("host,rack\n", "line 1: there are no hosts beneath this header"),
    ("host,rack\nn1,", "line 1: no column beside the hosts' has any values"),
    ("n1,b1,r1", "no line is a header such as host,block,rack"),
    ("", "no line is a header such as host,block,rack"),
    (SHEET.encode() + b"n5,b2,S\xfcd", "line 6: invalid start byte. Save the file as UTF-8 text."),
]  # fmt: skip


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=[each for _, each in REFUSED])
def test_what_is_refused(text, message):
    with pytest.raises(Invalid) as refusal:
        read(text)

    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "levels", "message"),
    [
        (TREE, "rack", "as in --levels spine,leaf. It has 1."),
        (TREE, "a b c d", "as in --levels spine,leaf. It has 4."),
        (SHEET, "pod rack", "no column is called pod. Beside the hosts, there are: block, rack."),
        ("levels: []\ndomains: []", "rack", "it names its own levels"),
    ],
)
def test_levels_that_do_not_suit_the_file(text, levels, message):
    with pytest.raises(Invalid) as refusal:
        read(text, levels)

    assert message in str(refusal.value)


def test_folding_keeps_every_name():
    names = ["n1", "n01", "n001", "n2", "n10", "n099", "n100", "gpu-1.example", "10.0.0.7", "login"]
    sheet = "host,rack\n" + "".join(f"{name},r1\n" for name in names)

    assert sorted(hostlists.expand(read(sheet).removeprefix("rack: r1="))) == sorted(names)
