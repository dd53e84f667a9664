# Reads a node that has AMD or Ascend devices, and exits. On any other, nvidia/probe.sh follows.
#   vendor      empty to find it out, as detect.py does
#   amd_files   the patterns of AMD's files          npu_smi   the program

sys=${CLUSTER_EXPORTER_SYS_DIR:-/sys}
if [ -z "$vendor" ] && [ ! -d "$driver/gpus" ]; then
    found=
    for device in "${CLUSTER_EXPORTER_PCI_DIR:-$sys/bus/pci/devices}"/*; do
        { read -r maker <"$device/vendor" && read -r class <"$device/class"; } 2>/dev/null
        case $maker/$class in
        0x10de/0x03*) case $(cd -P "$device/driver" 2>/dev/null && pwd) in '' | */nvidia) vendor=nvidia ;; esac ;;
        0x19e5/0x12*) grep -qs ^0xd "$device/device" && found=ascend ;;
        0x1002/0x12* | 0x1002/0x038*) found=${found:-amd} ;;
        esac
    done
    command -v "$npu_smi" >/dev/null && found=ascend
    [ -d "$sys/module/amdgpu" ] && found=${found:-amd}
    vendor=${vendor:-$found}
fi

echo "@@vendor ${vendor:-nvidia}"
case $vendor in
amd)
    cd "$sys" || exit
    run grep -aH '' $amd_files
    section files
    cd class/kfd/kfd/proc 2>/dev/null && cgroups *
    exit
    ;;
ascend)
    run "$npu_smi" info
    section info
    [ $status = 0 ] || exit
    cgroups $(printf '%s\n' "$out" | grep -Eo '^\|[0-9 ]+\| *[0-9]+ *\|' | grep -Eo '[0-9]+ *\|$' | grep -Eo '[0-9]+')
    run "$npu_smi" info -m
    section mapping
    exit
    ;;
esac
