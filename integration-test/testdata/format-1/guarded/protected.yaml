secrets: {TOKEN: open-sesame}
