"""Ops that the passes on the graph remove, which no eager call gives."""

from op_cases import TESTED_ELSEWHERE

TESTED_ELSEWHERE |= dict.fromkeys(
    ["If", "StatelessIf", "Case", "StatelessCase", "While", "StatelessWhile", "BatchFunction"],
    "test_functional_control_flow.py",
)
