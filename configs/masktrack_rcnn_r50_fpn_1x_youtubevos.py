# The default config, under the name that the original gives it.

_base_ = "masktrack_r50_fpn_1x_youtubevos.py"
