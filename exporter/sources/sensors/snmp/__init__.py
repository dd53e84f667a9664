"""Probes on PDUs and other SNMP agents."""
