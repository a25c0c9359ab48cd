-- This sidecar stops. A Redis that keeps this write has kept all its others, so it need not come back as a witness.
use("witnesses").leave()
return true
