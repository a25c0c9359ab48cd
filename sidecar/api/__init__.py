"""How operations are declared, guarded, served and described. Nothing here knows a feature."""
