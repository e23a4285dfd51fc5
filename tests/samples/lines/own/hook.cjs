globalThis.ownHook = 'own hook ran';
