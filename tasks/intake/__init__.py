"""How events get into the inbox, and which task handles each."""
