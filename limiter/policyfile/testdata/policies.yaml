policies:
  api:
    limits: [10/s burst 20]
    tiers:
      premium: {limits: [100/s burst 200]}
    keys:
      acme-corp: premium
