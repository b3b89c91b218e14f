x:
  study: tiny
  compilers: [gcc]
  models: [scripted]
  preset: S
  budget: {tokens: 100k, time: 5m}
  pairs: [{vary: optimizer, control: gcc}]
