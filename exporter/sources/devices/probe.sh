# The start of each script that reads a node, here or at the far end of ssh. probe.py sets its variables:
#   stuck    the pid of an earlier probe's program that did not return
#   extras   the optional sections that are wanted
# The scripts need only a POSIX shell and grep, and write no file.

exec 3>&1
LC_ALL=C
export LC_ALL
driver=${CLUSTER_EXPORTER_DRIVER_DIR:-/proc/driver/nvidia}

run() {
    out=$("$@" 2>&1 3>&- & echo "@@pid $!" >&3; wait $!)
    status=$?
}
section() { printf '@@%s %s %s\n%s\n@@end\n' "$1" "$status" "$2" "$out"; }
wanted() { case " $extras " in *" $1 "*) ;; *) return 1 ;; esac; }
cgroups() {
    wanted cgroups || return
    out=$(for pid; do
        case $pid in *[!0-9]*) ;; *) grep -Hs '' "/proc/$pid/cgroup" ;; esac
    done)
    section cgroups
}

printf '\n@@start\n'
if [ -n "$stuck" ] && grep -Eqs '\((nvidia-smi|npu-smi|grep)\) [^ZX]' "/proc/$stuck/stat"; then
    echo "@@pid $stuck"
    echo "@@stuck"
    exit
fi
