def is_hardware_trait(name: str) -> bool:
    return name.startswith(("HW_NUMA_ROOT", "HW_CPU_", "HW_ARCH_"))


def is_hardware_class(name: str) -> bool:
    return name in {"VCPU", "PCPU", "MEMORY_MB", "PGPU", "FPGA_CONTEXT", "SRIOV_NET_VF"}
