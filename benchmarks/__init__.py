"""Measurements of Shardmill, alone and beside other tools."""
