<?php
const OWN_HOOK = 'own hook ran';
