"""States of a hardened host in which one more record can be one too many."""

import shlex

# The kernel counts records a second at a time, so here it is time itself that must pass.
NEW_RATE_WINDOW = "sleep 1.1"
READER = "while :; do read line </work/watched/file; done"
# All the readers can miss their wake-up at once, which ends the flood. A new record wakes one.
WAKER = "while sleep 1; do read line </work/watched/file & done"
FLOOD = f"""
mkdir /work/watched; echo text >/work/watched/file
auditctl -w /work/watched -p r -k reads; auditctl -b 64
for n in 1 2 3; do setsid sh -c {shlex.quote(READER)} >/dev/null 2>&1 & done
setsid sh -c {shlex.quote(WAKER)} >/dev/null 2>&1 &
until [ $(auditctl -s | sed -n 's/^backlog_wait_time_actual //p') -gt 20 ]; do sleep 1; done
"""
# With a copy of sleep at that path, it is a plugin that never reads.
DEAF_PLUGIN = (
    "active = yes\ndirection = out\npath = /usr/local/bin/deaf\ntype = always\nargs = 999\n"
)
NO_LOG = """
sed -i 's/^write_logs.*/write_logs = no/' /etc/audit/auditd.conf
auditd=$(auditctl -s | sed -n 's/^pid //p'); kill -HUP $auditd
while ls -l /proc/$auditd/fd | grep -q audit.log; do sleep 0.2; done
"""
# Each ends with -f 2, under which the host survives that state by itself.
STATES = {
    "flood": f"{NO_LOG}{FLOOD}auditctl -f 2",
    "no-auditd": """
        auditctl -b 64 -f 2; kill $(auditctl -s | sed -n 's/^pid //p')
        until auditctl -s | grep -q '^pid 0'; do sleep 0.3; done
    """,
    "rate-limit": f"""
        auditctl -b 8192 -r 100; auditctl -a always,exit -F arch=b64 -S bpf -k bpf
        {NEW_RATE_WINDOW}; auditctl -f 2
    """,
}
