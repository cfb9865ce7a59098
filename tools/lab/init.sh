#!/bin/busybox sh
# Process 1 of a lab guest.
export PATH=/usr/local/bin:/usr/sbin:/usr/bin PYTHONPATH=/opt HOME=/root LANG=C.UTF-8

/bin/busybox --install -s /usr/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts
mount -t devpts devpts /dev/pts
mount -t securityfs securityfs /sys/kernel/security
mount -t debugfs debugfs /sys/kernel/debug
mount -t tracefs tracefs /sys/kernel/tracing
mount -t cgroup2 cgroup2 /sys/fs/cgroup
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
hostname lab
mkdir -p /usr/local/bin /var/log/audit /var/run
chmod 755 /
chmod 1777 /tmp /work

cat >/usr/local/bin/auditlens <<'END'
#!/usr/bin/python3
import sys
from auditlens.start import main
sys.exit(main())
END
chmod 755 /usr/local/bin/auditlens

cd /work
python3 -S /opt/auditlens/lab/agent.py "$AUDITLENS_CHANNEL"
poweroff -f
