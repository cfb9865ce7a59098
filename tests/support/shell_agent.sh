# Runs the host's commands in a guest that has no Python. Its argument is a serial port.
# Each request is a line with a command in base64, as a JSON string.

exec <"$1" >"$1"
stty raw -echo
mkdir -p /run/agent
echo '{"status": 0}'
while read -r request; do
    request=${request#\"}
    rm -f /run/agent/*  # a job that still runs keeps the old files
    echo "${request%\"}" | base64 -d >/run/agent/command
    setsid --wait sh /run/agent/command </dev/null >/run/agent/stdout 2>/run/agent/stderr
    printf '{"status": %d, "stdout": "%s", "stderr": "%s"}\n' \
        $? "$(base64 -w0 /run/agent/stdout)" "$(base64 -w0 /run/agent/stderr)"
done
