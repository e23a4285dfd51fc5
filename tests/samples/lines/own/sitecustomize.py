import sys

setattr(sys, "own_hook", "own hook ran")
