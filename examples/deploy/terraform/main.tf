# A new VM with Afterboot. For a VM that you have, keep the role assignment and the extension.

terraform {
  required_providers {
    azurerm = {
      source  = "hashicorp/azurerm"
      version = "~> 4.0"
    }
  }
}

provider "azurerm" {
  features {}
}

data "azurerm_storage_account" "hooks" {
  name                = var.storage_account_name
  resource_group_name = var.resource_group_name
}

locals {
  hooks = "${data.azurerm_storage_account.hooks.primary_blob_endpoint}${var.container_name}/"
}

resource "azurerm_network_interface" "this" {
  name                = var.vm_name
  resource_group_name = var.resource_group_name
  location            = var.location

  ip_configuration {
    name                          = "primary"
    subnet_id                     = var.subnet_id
    private_ip_address_allocation = "Dynamic"
  }
}

resource "azurerm_linux_virtual_machine" "this" {
  name                  = var.vm_name
  resource_group_name   = var.resource_group_name
  location              = var.location
  size                  = "Standard_D2s_v5"
  network_interface_ids = [azurerm_network_interface.this.id]
  admin_username        = "azureuser"

  admin_ssh_key {
    username   = "azureuser"
    public_key = var.ssh_public_key
  }

  identity {
    type = "SystemAssigned"
  }

  os_disk {
    caching              = "ReadWrite"
    storage_account_type = "Premium_LRS"
  }

  source_image_reference {
    publisher = "Canonical"
    offer     = "ubuntu-24_04-lts"
    sku       = "server"
    version   = "latest"
  }
}

resource "azurerm_role_assignment" "reader" {
  scope                = "${data.azurerm_storage_account.hooks.id}/blobServices/default/containers/${var.container_name}"
  role_definition_name = "Storage Blob Data Reader"
  principal_id         = azurerm_linux_virtual_machine.this.identity[0].principal_id
  principal_type       = "ServicePrincipal"
}

resource "azurerm_virtual_machine_extension" "afterboot" {
  name                       = "Afterboot"
  virtual_machine_id         = azurerm_linux_virtual_machine.this.id
  publisher                  = var.publisher
  type                       = var.extension_type
  type_handler_version       = var.extension_version
  auto_upgrade_minor_version = true

  settings = jsonencode({
    trustedSources = [local.hooks]
    steps = [
      {
        name    = "install"
        files   = ["${local.hooks}install.sh"]
        run     = "./install.sh"
        waitFor = ["cloud-init", "package-lock"]
        reboot  = "ifRequired"
      },
      {
        name    = "enrol"
        run     = "umask 077; printenv ENROL_TOKEN >/etc/enrol-token"
        verify  = "test -s /etc/enrol-token"
        secrets = ["ENROL_TOKEN"]
      },
    ]
  })

  protected_settings = jsonencode({
    secrets = { ENROL_TOKEN = var.enrol_token }
  })

  # Terraform would stop waiting after 30 minutes, while the steps go on. Azure waits for 90.
  timeouts {
    create = "100m"
    update = "100m"
  }

  depends_on = [azurerm_role_assignment.reader]
}
