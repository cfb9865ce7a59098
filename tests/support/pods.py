"""A pod as kubelet leaves it on a node: its cgroup and its logs, with no kubelet to make them."""

from contextlib import contextmanager

UID = "2c4b2241-5c01-41e9-8e4e-42010a800002"
CONTAINER_ID = "8618d3540ce713dd" * 4
POD_SLICE = f"kubepods-burstable-pod{UID.replace('-', '_')}.slice"
BURSTABLE = "/kubepods.slice/kubepods-burstable.slice"
CGROUP = f"{BURSTABLE}/{POD_SLICE}/cri-containerd-{CONTAINER_ID}.scope"
OWNER = {
    "unit": f"cri-containerd-{CONTAINER_ID}.scope",
    "container": "app",
    "container_id": CONTAINER_ID,
    "pod": "web-7d9f8b6c5-x2x4q",
    "namespace": "shop",
    "pod_uid": UID,
}
PHRASE = "pod shop/web-7d9f8b6c5-x2x4q, container app"
LOG = f"/var/log/pods/shop_web-7d9f8b6c5-x2x4q_{UID}/app/0.log"
LINK = f"/var/log/containers/web-7d9f8b6c5-x2x4q_shop_app-{CONTAINER_ID}.log"

FLOOD_RULE = "-w /work/orders -p r -k orders"
FLOOD = b"""
import time
while True:
    for _ in range(10):
        open("/work/orders").close()
    time.sleep(0.05)
"""


@contextmanager
def flooding_pod(guest, hierarchy="/sys/fs/cgroup", other_rules=""):
    """In a guest, a process named `checkout` reads a watched file. It gives the process's ID."""
    guest.check(
        f"mkdir -p {hierarchy}{CGROUP} $(dirname {LOG} {LINK}); ln -sf {LOG} {LINK};"
        f" touch orders {LOG}; ln -sf /usr/bin/python3 checkout"
    )
    guest.put("flood.py", FLOOD)
    assert guest.rules(f"{other_rules}\n{FLOOD_RULE}") == []
    job = f"sh -c 'echo $$ >{hierarchy}{CGROUP}/cgroup.procs; exec ./checkout -S flood.py'"
    with guest.running(job) as pid:
        yield pid
    guest.check(
        f"until rmdir {hierarchy}{CGROUP}; do sleep 0.1; done;"
        f" find {hierarchy}/kubepods.slice -depth -type d -exec rmdir {{}} ';';"
        " rm -r /var/log/pods /var/log/containers"
    )
