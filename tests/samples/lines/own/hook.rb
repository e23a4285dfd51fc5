OWN_HOOK = "own hook ran"
