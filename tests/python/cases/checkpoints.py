"""The ops that read and write checkpoints, which need a folder of their own."""

from op_cases import TESTED_ELSEWHERE

TESTED_ELSEWHERE |= dict.fromkeys(
    ["MergeV2Checkpoints", "RestoreV2", "SaveV2", "ShardedFilename"], "test_checkpoints.py"
)
