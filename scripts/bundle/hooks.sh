# What the .deb and the .rpm do around an installation. Each appends its own call to this text.
# None of it starts a unit, touches audit, or deletes a record.

program=/usr/bin/auditlens
own_units=/etc/systemd/system

systemd_runs() {
    [ -z "${DPKG_ROOT:-}" ] && [ -d /run/systemd/system ]
}

# A unit that `auditlens service --install` wrote may run another copy, such as one from pip.
runs_this_copy() {
    [ ! -e "$own_units/$1" ] || grep -qs "^ExecStart=-*$program " "$own_units/$1"
}

reload_units() {
    if systemd_runs; then
        systemctl daemon-reload || true
    fi
}

restart_running_units() {
    for unit in auditlens-watch.service auditlens-export.service; do
        if systemd_runs && runs_this_copy $unit; then
            systemctl try-restart $unit || true
        fi
    done
}

retire() {
    if systemd_runs; then
        systemctl stop "$@" || true
    fi
    if command -v systemctl >/dev/null; then
        systemctl --quiet --no-reload disable "$@" || true
    fi
}

# The drop-in goes first, so the host has a loader of its rules at every moment.
hand_loading_back() {
    if [ -e $own_units/auditlens-load.service ] && runs_this_copy auditlens-load.service; then
        rm -f $own_units/auditd.service.d/auditlens-load.conf \
            $own_units/audit-rules.service.d/auditlens-load.conf
        rm -f $own_units/auditlens-load.service
        echo "auditlens: from the next boot, augenrules loads the audit rules again."
    fi
}

before_removal() {
    [ -z "${DPKG_ROOT:-}" ] || return 0
    if runs_this_copy auditlens-record.service; then
        retire auditlens-record.timer auditlens-record.service
    fi
    for unit in auditlens-watch.service auditlens-export.service; do
        if runs_this_copy $unit; then
            retire $unit
        fi
    done
    hand_loading_back
}
