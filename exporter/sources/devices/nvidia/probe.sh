# Reads one node with nvidia-smi, here or at the far end of ssh. probe.py sets these and parses the sections:
#   smi      the program          fields   the columns to ask for
#   extras   which of: minors instances processes cgroups buffers
#   stuck    the pid of an earlier probe that did not return
# It needs only a POSIX shell and grep, and writes no file.

exec 3>&1
LC_ALL=C
export LC_ALL
format=--format=csv,noheader,nounits
driver=${CLUSTER_EXPORTER_DRIVER_DIR:-/proc/driver/nvidia}

ask() {
    out=$("$smi" "$@" 2>&1 3>&- & echo "@@pid $!" >&3; wait $!)
    status=$?
}
section() { printf '@@%s %s %s\n%s\n@@end\n' "$1" "$status" "$2" "$out"; }
uuids() { printf '%s\n' "$1" | grep -v MIG- | grep -o 'GPU-[0-9A-Za-z-]*'; }
wanted() { case " $extras " in *" $1 "*) ;; *) return 1 ;; esac; }

printf '\n@@start\n'
if [ -n "$stuck" ] && grep -qs '(nvidia-smi) [^ZX]' "/proc/$stuck/stat"; then
    echo "@@pid $stuck"
    echo "@@stuck"
    exit
fi

# One field that the driver does not know fails the whole query, and is named in quotes.
while ask --query-gpu="$fields" $format; [ $status = 2 ]; do
    refused=${out#*Field \"}
    refused=${refused%%\"*}
    case $fields, in *,"$refused",*) ;; *) break ;; esac
    echo "@@refused $refused"
    fields=$fields,
    fields=${fields%%,"$refused",*},${fields#*,"$refused",}
    fields=${fields%,}
done
section gpus "$fields"
cards=$out

case $cards in
*GPU-*) ;;
*"device handle"* | *"is lost"*)
    # One lost card can stop the whole query, while the list still has the others.
    ask -L
    section list
    cards=
    for uuid in $(uuids "$out"); do
        ask --query-gpu="$fields" $format -i "$uuid"
        section gpus "$fields"
        cards="$cards $out"
    done
    ;;
*) exit ;;
esac

processes() {
    ask --query-compute-apps=gpu_uuid,pid,used_gpu_memory $format "$@"
    section processes "$2"
    if wanted cgroups && [ -n "$out" ]; then
        out=$(printf '%s\n' "$out" | while IFS=', ' read -r _ pid _; do
            case $pid in '' | *[!0-9]*) ;; *) grep -Hs '' "/proc/$pid/cgroup" ;; esac
        done)
        section cgroups
    fi
}
if wanted processes; then
    processes
    case $status in 0 | 14) ;; *) for uuid in $(uuids "$cards"); do processes -i "$uuid"; done ;; esac
fi
if wanted instances; then
    case $cards in *Enabled*) ask -L; section list ;; esac
fi
if wanted buffers; then
    ask -q -d UTILIZATION
    section buffers
fi

if wanted minors; then
    out=$(grep -HsE '^(GPU UUID|Device Minor):' "$driver"/gpus/*/information)
    section minors
fi
