"""The nftables rules that make the gateway a network namespace's only way out."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from gateway.sandbox.kubernetes.contract import ADMIN_PORT, DNS_PORT, TRANSPARENT_PORT, UID

TABLE = "inet sandbox_gateway"

# Marks on tracked connections, which belong to one network namespace.
_GATEWAYS, _INBOUND = "0x5347", "0x5348"
_NEIGHBOURS = "nd-neighbor-solicit, nd-neighbor-advert, nd-router-solicit, nd-router-advert"

# Linux shows this setting in the machine's first network namespace alone.
_ONLY_ON_A_HOST = Path("/proc/sys/net/core/netdev_max_backlog")


class RedirectError(Exception):
    """The rules are not in force. The message says why."""


@dataclass(frozen=True)
class Redirect:
    uid: int = UID
    transparent_port: int = TRANSPARENT_PORT
    dns_port: int = DNS_PORT
    admin_port: int = ADMIN_PORT
    inbound: frozenset[int] = frozenset()

    def __post_init__(self) -> None:
        own = {self.transparent_port, self.dns_port, self.admin_port}
        if self.admin_port in (self.transparent_port, self.dns_port):
            raise ValueError("the admin listener needs a port of its own")
        if taken := own & self.inbound:
            raise ValueError(
                f"port {min(taken)} is the gateway's, so it cannot be opened for the workload. "
                "Move the workload's service to another port."
            )

    def rules(self) -> str:
        """A script for `nft -f`, which applies all of it or none."""
        admit = answer = "# No inbound port is open to the workload."
        if self.inbound:
            ports = "{ " + ", ".join(map(str, sorted(self.inbound))) + " }"
            admit = (
                f"tcp dport {ports} tcp flags & (syn | ack) == syn ct mark set {_INBOUND}\n"
                f"        ct mark {_INBOUND} accept"
            )
            answer = f"tcp sport {ports} ct direction reply ct mark {_INBOUND} accept"
        return f"""\
# The table is made first so that deleting it cannot fail.
table {TABLE}
delete table {TABLE}
table {TABLE} {{
    # Ahead of the usual priority, since the first translation of a connection wins.
    chain divert {{
        type nat hook output priority -150; policy accept;
        meta skuid {self.uid} return
        meta l4proto {{ tcp, udp }} th dport 53 redirect to :{self.dns_port}
        fib daddr type local return
        meta l4proto tcp redirect to :{self.transparent_port}
    }}

    chain outbound {{
        type filter hook output priority 0; policy drop;
        meta skuid {self.uid} ct mark set {_GATEWAYS} accept
        meta skuid != {self.uid} tcp dport {self.admin_port} goto refuse
        fib daddr type local accept
        jump may_leave
        goto refuse
    }}

    # A socket that is bound to a device can send a local address out of that device.
    chain last_check {{
        type filter hook postrouting priority 0; policy drop;
        oif "lo" accept
        jump may_leave
    }}

    # Being established is not enough: the connection may be older than these rules.
    chain may_leave {{
        meta skuid {self.uid} accept
        {answer}
        # Ahead of the mark, or the workload could take over a port that the gateway has left.
        meta skuid != {self.uid} return
        # What remains has no owner: the kernel's own packets, and those of closed sockets.
        meta l4proto tcp ct mark {_GATEWAYS} accept
        tcp flags & rst == rst ct direction reply accept
        icmpv6 type {{ {_NEIGHBOURS} }} accept
    }}

    chain inbound {{
        type filter hook input priority 0; policy drop;
        iif "lo" accept
        ct mark {_GATEWAYS} accept
        tcp dport {self.admin_port} accept
        {admit}
        icmpv6 type {{ {_NEIGHBOURS} }} accept
        meta l4proto tcp reject with tcp reset
    }}

    chain through {{
        type filter hook forward priority 0; policy drop;
    }}

    chain refuse {{
        meta l4proto tcp reject with tcp reset
        reject with icmpx type admin-prohibited
    }}
}}
"""


def install(redirect: Redirect, *, whole_machine: bool = False) -> None:
    """Put the rules in force in this network namespace, in place of any earlier ones of ours."""
    if not whole_machine and _ONLY_ON_A_HOST.exists():
        raise RedirectError(
            "this is the machine's own network, not a pod's or a container's. The rules would "
            "cut off every program on it, and your SSH session. Use --print to read them, or "
            "--whole-machine if this machine is itself the sandbox."
        )
    path = os.pathsep.join([os.environ.get("PATH") or os.defpath, "/usr/sbin", "/sbin"])
    nft = shutil.which("nft", path=path)
    if nft is None:
        raise RedirectError("cannot find the program nft. Install the nftables package.")
    try:
        done = subprocess.run(
            [nft, "-f", "-"],
            input=redirect.rules(),
            env={"LC_ALL": "C"},
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise RedirectError(f"cannot run {nft}: {error}") from None
    if done.returncode:
        raise RedirectError(f"{_advice(done.stderr)}\nnft said: {done.stderr.strip()}")


def _advice(complaint: str) -> str:
    if "not permitted" in complaint or "Permission denied" in complaint:
        return "this needs the capability NET_ADMIN. Run it as root, with that capability added."
    return (
        "the kernel did not take them. It needs nftables with nat, conntrack, fib and reject for "
        "IPv4 and IPv6. Where it has none, as under gVisor, use the fleet shape."
    )
