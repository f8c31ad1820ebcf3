"""K nearest neighbours (sections 2.2 and 3.5), with exact neighbours and ties that no order of rows settles."""
