use("offloaded").release(...)
