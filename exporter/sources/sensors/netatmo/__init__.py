"""Netatmo: weather stations, their modules and Home Coach, through the cloud API."""
