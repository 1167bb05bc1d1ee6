"""Getting many jobs done: on this machine or others, within its limits, and never twice."""
