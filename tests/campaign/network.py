"""Hosts in network namespaces of their own, joined by a bridge in the campaign's namespace.

None of them has a route to the machine's own network, and each goes when its last process ends.
"""

import ctypes
import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

BRIDGE_ADDRESS = "10.77.0.1"
_INSIDE = "LITEQ_TEST_CAMPAIGN_NAMESPACE"
_CLONE_NEWNET = 0x40000000


def start_again_in_a_namespace():
    """Returns in the new process, or with the reason why there can be none."""
    if os.environ.get(_INSIDE):
        return None
    unshare = ["unshare", "--net", *(["--map-current-user", "--keep-caps"] if os.geteuid() else [])]
    trial = "ip link add name trial type bridge && ip link add name one type veth peer name two"
    try:
        subprocess.run([*unshare, "sh", "-c", trial], capture_output=True, text=True, check=True)
    except FileNotFoundError as error:
        return str(error)
    except subprocess.CalledProcessError as error:
        return error.stderr.strip()
    return os.execvpe(unshare[0], [*unshare, *sys.orig_argv], os.environ | {_INSIDE: "1"})


def enter(namespace):
    """Move the calling thread, and so all that it starts."""
    with open(namespace) as file:
        if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), f"Cannot enter {namespace}")


def run_on(namespace, target, *args):
    enter(namespace)
    target(*args)


def _run(command):
    return subprocess.run(command.split(), check=True, stdout=subprocess.PIPE, text=True).stdout


class Network(ExitStack):
    def __init__(self):
        super().__init__()
        assert os.environ.get(_INSIDE), "this must not change the machine's own network"
        self._count = 1
        self.home = Host.anchored(self, "sw", BRIDGE_ADDRESS, [])
        _run("ip link set dev lo up")
        _run("ip link add name sw type bridge")
        _run(f"ip address add {BRIDGE_ADDRESS}/24 dev sw")
        _run("ip link set dev sw address 02:00:00:00:00:01 up")

    def add_host(self):
        self._count += 1
        host = Host.anchored(self, f"port{self._count}", f"10.77.0.{self._count}", ["--net"])
        _run(f"ip link add name {host.port} type veth peer name eth0 netns {host.pid}")
        _run(f"ip link set dev {host.port} master sw up")
        with self.on(host):
            _run(f"ip address add {host.address}/24 dev eth0")
            _run("ip link set dev eth0 up")
            _run("ip link set dev lo up")
        return host

    @contextmanager
    def on(self, host):
        enter(host.namespace)
        try:
            yield
        finally:
            enter(self.home.namespace)


class Host:
    """A namespace, and its port on the bridge, where the harm is done."""

    def __init__(self, pid, port, address):
        self.pid, self.port, self.address = pid, port, address
        self.namespace = f"/proc/{pid}/ns/net"

    @classmethod
    def anchored(cls, stack, port, address, flags):
        """A process holds the namespace until our end of its pipe closes."""
        command = ["unshare", *flags, "sh", "-c", "echo; read _"]
        anchor = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        stack.callback(anchor.communicate, b"\n")
        anchor.stdout.readline()
        return cls(anchor.pid, port, address)

    @contextmanager
    def partitioned(self):
        """Its packets vanish in both directions, with no error and no reset."""
        _run(f"ip link set dev {self.port} nomaster")
        try:
            yield
        finally:
            _run(f"ip link set dev {self.port} master sw")

    @contextmanager
    def isolated(self):
        """Two hosts that are isolated reach all the others, and not each other."""
        _run(f"ip link set dev {self.port} type bridge_slave isolated on")
        try:
            yield
        finally:
            _run(f"ip link set dev {self.port} type bridge_slave isolated off")

    @contextmanager
    def dropping(self, figures):
        """A link that is too slow for the load drops packets. Not every kernel has netem."""
        _run(f"tc qdisc add dev {self.port} root tbf rate 300kbit burst 1600 limit 1600")
        try:
            yield
        finally:
            [queue] = json.loads(_run(f"tc -json -statistics qdisc show dev {self.port}"))
            figures["dropped packets"] += queue["drops"]
            _run(f"tc qdisc del dev {self.port} root")
