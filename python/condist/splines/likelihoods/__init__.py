"""One file for each context, whose ``fit`` maps a space and a penalty to a frozen value."""
