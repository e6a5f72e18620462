"""Phillips' species model: a distribution over background cells that resembles the presences."""
